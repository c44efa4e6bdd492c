# Debian and not Alpine: Temporal's native module needs glibc.
FROM node:24.13.0-bookworm-slim AS base
WORKDIR /app

FROM base AS build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts
# Temporal ships its native module for five platforms.
RUN find node_modules/@temporalio/core-bridge/releases -mindepth 1 -maxdepth 1 \
  ! -name "$(uname -m)-unknown-linux-gnu" -exec rm -r {} +

FROM base
# The polling connection trusts the system's authorities, of which this image has none.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/examples examples

# The image's own user, by number so that Kubernetes can see that it is not root.
USER 1000:1000
ENV NODE_ENV=production
# glibc otherwise keeps freed memory in an arena for each of the worker's threads.
ENV MALLOC_ARENA_MAX=2
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["worker"]
