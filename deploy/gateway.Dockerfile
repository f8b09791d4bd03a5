# A LiteLLM proxy with the pointsman wheel. From the repository's root:
#   docker build -f deploy/gateway.Dockerfile -t pointsman-gateway .

FROM rust:1.95.0-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip
WORKDIR /source
COPY . .
RUN pip wheel --no-deps --wheel-dir /wheels .

FROM python:3.11-slim-bookworm
ARG LITELLM_VERSION=1.108.22
COPY --from=build /wheels /wheels
RUN pip install --no-cache-dir "litellm[proxy]==$LITELLM_VERSION" /wheels/*.whl \
    && useradd --uid 10001 --create-home gateway
USER 10001
EXPOSE 4000
ENTRYPOINT ["litellm"]
