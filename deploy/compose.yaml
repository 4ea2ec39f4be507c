# Prefect, Dask and an S3 server on one machine. Ports are published on loopback only.
#   export AWS_ACCESS_KEY_ID=... AWS_SECRET_ACCESS_KEY=...   # any new pair: the S3 server adopts it
#   docker compose -f deploy/compose.yaml up --build
# Jobs join the cluster with `cluster: {address: "tcp://scheduler:8786"}`.
name: sparsedist

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose an access key}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret key}

x-sparsedist: &sparsedist
  image: sparsedist:0.2.0
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://s3:8333
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    SPARSEDIST_JOBS: ${SPARSEDIST_JOBS:-s3://sparsedist/jobs}

services:
  prefect:
    <<: *sparsedist
    command: prefect server start --host 0.0.0.0
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/sparsedist/.prefect"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 30

  prefect-worker:
    <<: *sparsedist
    command: prefect worker start --pool sparsedist --type process
    depends_on:
      prefect: {condition: service_healthy}

  scheduler:
    <<: *sparsedist
    command: dask scheduler --no-dashboard

  dask-worker:
    <<: *sparsedist
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 4GB --no-dashboard
    depends_on: [scheduler]
    deploy: {replicas: 2}

  s3:
    image: chrislusf/seaweedfs:4.00
    command: server -s3 -dir=/data
    restart: unless-stopped
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

volumes:
  prefect:
  s3:
