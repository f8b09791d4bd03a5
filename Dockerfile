# docker build -t pointsman-learner .
# docker run -e BANDIT_API_TOKEN -p 8090:8090 -v learner:/data pointsman-learner

FROM rust:1.95.0-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path bins/learner --root /built

FROM debian:bookworm-slim
# The certificates are for a sidecar that reaches its learner over HTTPS; curl is for the health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 learner \
    && install -d -o learner -g learner -m 0700 /data
COPY --from=build /built/bin/learner /usr/local/bin/learner
USER 10001
WORKDIR /data
VOLUME /data
# These addresses are not loopback, so neither server starts without its token.
ENV BANDIT_LISTEN=0.0.0.0:8090 GATEWAY_LISTEN=0.0.0.0:8091
EXPOSE 8090 8091
# The container runs either a learner or a sidecar. A proxy set for the container must not get the check.
HEALTHCHECK CMD curl -fsS --noproxy '*' "http://127.0.0.1:${BANDIT_LISTEN##*:}/healthz" \
    || curl -fsS --noproxy '*' "http://127.0.0.1:${GATEWAY_LISTEN##*:}/healthz"
ENTRYPOINT ["learner"]
CMD ["serve"]
