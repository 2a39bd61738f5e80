//! Compiles the `.proto` files, with no need for `protoc`.

use std::error::Error;
use std::path::PathBuf;

use prost::Message;
use protox::prost_reflect::prost_types::field_descriptor_proto::Type;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut descriptors = protox::compile(["tidings/v1/tidings.proto"], ["proto"])?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    // Prost drops the fields that it does not know. As bytes, which are the same on the wire, a
    // message inside another keeps them.
    let messages = descriptors.file.iter_mut().flat_map(|file| &mut file.message_type);
    for field in messages.flat_map(|message| &mut message.field) {
        if field.type_name() == ".common.Message" {
            field.set_type(Type::Bytes);
            field.type_name = None;
        }
    }
    Ok(prost_build::Config::new().btree_map(["."]).compile_fds(descriptors)?)
}
