FROM python:3.11.14-slim-bookworm

# rasterio's wheel needs expat.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && useradd --create-home --uid 1000 chla
ENV PATH=/opt/chla/bin:$PATH NUMBA_CACHE_DIR=/home/chla/.cache/numba

COPY requirements/image.txt /src/requirements/image.txt
RUN python -m venv /opt/chla && pip install --no-cache-dir --no-deps -r /src/requirements/image.txt
COPY pyproject.toml README.md LICENSE /src/
COPY chla_cloud /src/chla_cloud
RUN pip install --no-cache-dir --no-deps /src

USER 1000
WORKDIR /home/chla
CMD ["chla", "--help"]
