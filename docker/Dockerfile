# One image for every process: `phasescope serve NAME` picks which. The last target is the default.
FROM python:3.11-slim AS base
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
COPY models models
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 10001 phasescope \
    && install -d -o phasescope /data
ENV PHASESCOPE_DATA_DIR=/data NUMBA_CACHE_DIR=/data/kernels PYTHONUNBUFFERED=1
ENTRYPOINT ["phasescope"]
CMD ["--help"]

# CUDA and cuDNN come as wheels, so the host needs only its driver and NVIDIA's container toolkit.
FROM base AS gpu
RUN pip install --no-cache-dir --constraint constraints.txt '.[gpu]'
WORKDIR /data
USER phasescope

FROM base AS cpu
WORKDIR /data
USER phasescope
