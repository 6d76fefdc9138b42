# PostgreSQL and Inkproof behind nginx, on http://127.0.0.1:8000. See docs/deployment.md.
name: inkproof

services:
  password:
    image: &postgres postgres:18
    entrypoint: [sh, /make-password.sh, /passwords, "10001"]
    network_mode: none
    volumes:
      - ./docker/make-password.sh:/make-password.sh:ro
      - passwords:/passwords

  database:
    image: *postgres
    restart: unless-stopped
    depends_on:
      password: { condition: service_completed_successfully }
    environment:
      POSTGRES_USER: inkproof
      POSTGRES_PASSWORD_FILE: /passwords/password
    healthcheck:
      # Over TCP, which the image's first-time set-up does not yet answer on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=inkproof]
      interval: 2s
      retries: 30
    networks: [storage]
    volumes:
      - database:/var/lib/postgresql
      - passwords:/passwords:ro

  inkproof:
    build: { context: ., dockerfile: docker/Dockerfile }
    restart: unless-stopped
    depends_on:
      database: { condition: service_healthy }
    deploy:
      replicas: ${REPLICAS:-1}
    env_file:
      - { path: .env, required: false }
    environment:
      INKPROOF_DATABASE_URL: postgresql://inkproof@database/inkproof
      PGPASSFILE: /passwords/pgpass
      PROMETHEUS_MULTIPROC_DIR: /metrics  # shared, so that any replica answers for all
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s
    networks: [service, storage]
    tmpfs: [/tmp]
    volumes:
      - secrets:/data
      - metrics:/metrics
      - passwords:/passwords:ro

  nginx:
    image: nginx:1.30-alpine
    restart: unless-stopped
    depends_on:
      inkproof: { condition: service_healthy }
    ports: ["${LISTEN:-127.0.0.1:8000}:8080"]
    networks: [default, service]
    volumes:
      - ./docker/nginx.conf:/etc/nginx/conf.d/default.conf:ro

# Only nginx has a route to the outside.
networks:
  service: { internal: true }
  storage: { internal: true }

volumes:
  database:
  passwords:
  secrets:
  metrics:
    driver_opts: { type: tmpfs, device: tmpfs, o: "uid=10001,mode=0700" }
