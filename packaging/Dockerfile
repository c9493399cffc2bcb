# From the root of a clone: docker build -f packaging/Dockerfile -t klamm .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package klamm

FROM debian:bookworm-slim
# Kafka's image runs as this user too, so either can take over the other's volume.
RUN useradd --uid 1000 klamm && install -d -o klamm /var/lib/kafka/data /etc/kafka/secrets /mnt/shared/config
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/klamm /usr/local/bin/
COPY packaging/start /usr/local/bin/start-klamm
USER 1000
WORKDIR /var/lib/kafka/data
VOLUME /var/lib/kafka/data
EXPOSE 9092
CMD ["start-klamm"]
