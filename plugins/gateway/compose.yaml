# DELTAIC_GATEWAY_KEY=choose-a-long-secret docker compose up --build
name: deltaic

services:
  gateway:
    build:
      context: ../..
      dockerfile: plugins/gateway/Dockerfile
    environment:
      DELTAIC_GATEWAY_KEY: ${DELTAIC_GATEWAY_KEY:?set the owner's key}
      DELTAIC_GATEWAY__STORE: valkey://valkey:6379/0
      # Each of these is passed on from your shell, if it is set there.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - ./gateway.toml:/etc/deltaic/gateway.toml:ro
    ports:
      - 127.0.0.1:4000:4000
    depends_on:
      valkey:
        condition: service_healthy
    stop_grace_period: 35s # Longer than drain_seconds.
    cap_drop: [ALL]
    restart: unless-stopped

  valkey:
    image: valkey/valkey:8
    user: valkey
    # It holds the only copy of the keys. No port is published, so only the gateway reaches it.
    command: [valkey-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes:
      - store:/data
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
    cap_drop: [ALL]
    restart: unless-stopped

volumes:
  store:
