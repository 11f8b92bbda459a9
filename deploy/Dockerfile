# One image for every role. Build it from the repository's root: docker build -f deploy/Dockerfile .
ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/venv UV_COMPILE_BYTECODE=1 PATH=/src/.tools/bin:$PATH
WORKDIR /src
COPY pyproject.toml uv.lock ./
COPY scripts/get_uv.py scripts/
RUN python scripts/get_uv.py && uv sync --frozen --no-default-groups --all-extras --no-install-project
COPY . .
RUN uv sync --frozen --no-default-groups --all-extras --no-editable
# What your app imports besides this package, separated by spaces.
ARG APP_PACKAGES=""
RUN if [ -n "$APP_PACKAGES" ]; then uv pip install --python /opt/venv $APP_PACKAGES; fi

FROM ${PYTHON_IMAGE}
RUN useradd --create-home --uid 10001 orchestrator
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /app
ENTRYPOINT ["orchestrator"]
