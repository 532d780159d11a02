# The origin. From the top of the checkout: docker build -f deploy/Dockerfile -t seawall .
FROM rust:1.96-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY shared shared
COPY origin origin
# Not built, but cargo reads every member of the workspace.
COPY edge edge
RUN cargo install --path origin --locked --profile production --root /installed

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/seawall /usr/local/bin/
ENV SEAWALL_CONFIG=/etc/seawall/seawall.toml
ENV SEAWALL__SERVER__LISTEN=0.0.0.0:8080
ENV SEAWALL__SERVER__ADMIN_LISTEN=0.0.0.0:8081
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["seawall"]
CMD ["serve"]
