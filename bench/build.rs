//! Generates the gRPC client from the `.proto` files, as a user would.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../proto");
    let descriptors = protox::compile(["tidings/v1/tidings.proto"], ["../proto"])?;
    let builder = tonic_prost_build::configure().build_server(false).build_transport(false);
    Ok(builder.include_file("proto.rs").compile_fds(descriptors)?)
}
