# From the repository's root: docker build --file deploy/Dockerfile --tag onceward .

FROM rust:1.100-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin onceward \
    && mkdir -p /out/plugins \
    && cp target/release/onceward /out/ \
    && for name in trade-state risk-feature reconcile; do \
        /out/onceward build "plugins/$name" --out "/out/plugins/$name.wasm" || exit; \
    done

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home onceward \
    && install --directory --owner onceward /var/lib/onceward
COPY --from=build /out/onceward /usr/local/bin/
COPY --from=build /out/plugins /usr/share/onceward
COPY deploy/onceward.toml /etc/onceward/
USER 10001
WORKDIR /etc/onceward
ENV ONCEWARD_LOG_FORMAT=json
EXPOSE 7700
ENTRYPOINT ["onceward"]
CMD ["run"]
