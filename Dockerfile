FROM rust:1.95-bookworm AS build
# Such as "mongodb,postgres", or "full".
ARG FEATURES=""
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/tidings --features "$FEATURES" --root /out

FROM debian:bookworm-slim
# Debian keeps only the newest version of a package, so a pinned one would stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin tidings \
    && install -d -o tidings -g tidings -m 0700 /data
COPY --from=build /out/bin/tidings /usr/local/bin/tidings

USER 10001:10001
# The store is /data/tidings-data, and /data/tidings.toml is read if it is there.
WORKDIR /data
VOLUME /data
ENV TIDINGS_LISTEN=0.0.0.0:7470
EXPOSE 7470
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["sh", "-c", "curl -fsS --noproxy '*' \"http://127.0.0.1:${TIDINGS_LISTEN##*:}/readyz\""]
ENTRYPOINT ["tidings"]
CMD ["serve"]
