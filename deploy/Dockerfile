# One image for the Prefect server and worker and for the Dask scheduler and workers, so that
# their packages always match. Build from the project's root:
#   docker build -f deploy/Dockerfile -t sparsedist:0.2.0 .
FROM python:3.11-slim-bookworm

# Numba's cache is keyed by the CPU. Naming one keeps the kernels compiled below valid on every
# node that has its instructions. For AVX-512 nodes, build with
#   --build-arg CPU=x86-64-v4 --build-arg CPU_FEATURES=+avx,+avx2,+fma,+avx512f
ARG CPU=x86-64-v3
ARG CPU_FEATURES=+avx,+avx2,+fma
# The last setting undoes a default of Dask's that makes kernels and reads 2-3x slower.
ENV NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=$CPU_FEATURES \
    NUMBA_CACHE_DIR=/var/cache/numba \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DASK_CONFIG=/etc/dask
RUN mkdir /etc/dask \
 && echo "distributed: {nanny: {pre-spawn-environ: {MALLOC_TRIM_THRESHOLD_: null}}}" > /etc/dask/sparsedist.yaml

COPY . /src
RUN pip install --no-cache-dir -c /src/deploy/constraints.txt "/src[s3,kubernetes]" \
 && useradd --create-home --uid 10001 sparsedist \
 && install -d -o sparsedist /var/cache/numba /home/sparsedist/.prefect \
 && install -o sparsedist /src/deploy/prefect.yaml /home/sparsedist/prefect.yaml

USER 10001
WORKDIR /home/sparsedist
RUN sparsedist compile
CMD ["sparsedist", "--help"]
