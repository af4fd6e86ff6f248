# UNTESTED: no container engine has run this file.
#   docker compose -f deploy/docker/compose.yaml up --build

name: deltaq

services:
  deltaq:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    # Without TLS and tokens, so the ports are published on the host's loopback alone.
    command: ["--allow-insecure"]
    ports:
      - "127.0.0.1:7407:7407"
      - "127.0.0.1:7408:7408"
    volumes:
      - data:/var/lib/deltaq
    healthcheck:
      test: ["CMD", "deltaq", "status"]
      interval: 30s
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
