# Temporal, an AWS emulator and the worker, for trying Millwright out. See docs/production.md.
name: millwright

x-health: &health
  interval: 5s
  timeout: 8s
  retries: 3
  start_period: 60s

services:
  temporal:
    image: temporalio/temporal:1.7.2
    command: [server, start-dev, --ip=0.0.0.0, --db-filename=/home/temporal/temporal.db]
    ports:
      - 127.0.0.1:7233:7233
      - 127.0.0.1:8233:8233
    networks: [closed, published]
    # The one folder that the image's user owns. A volume anywhere else would belong to root.
    volumes: [temporal:/home/temporal]
    healthcheck:
      <<: *health
      test: [CMD, temporal, operator, cluster, health, --address=127.0.0.1:7233]

  moto:
    image: motoserver/moto:5.1.22
    environment:
      MOTO_DISABLE_GLOBAL_CORS: 'true'
    ports:
      - 127.0.0.1:4566:5000
    networks: [closed, published]
    healthcheck:
      <<: *health
      test: [CMD, python3, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/moto-api/')"]

  worker:
    build: .
    depends_on:
      temporal: { condition: service_healthy }
      moto: { condition: service_healthy }
    environment:
      MILLWRIGHT_SEAL_KEYS: ${MILLWRIGHT_SEAL_KEYS:?make a key with millwright keygen}
      MILLWRIGHT_HTTP_ADDRESS: 0.0.0.0:9090
      TEMPORAL_ADDRESS: temporal:7233
      AWS_ENDPOINT_URL: http://moto:5000
      AWS_ACCESS_KEY_ID: local
      AWS_SECRET_ACCESS_KEY: local
      AWS_EC2_METADATA_DISABLED: 'true'
    # With no route out, it cannot reach AWS whatever its settings. Nor can it publish a port.
    networks: [closed]
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: on-failure:5
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9090/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

networks:
  closed:
    internal: true
  published:

volumes:
  temporal:
