# One origin, one Redis and MySQL on one machine. It does not start until .env, beside this file, holds the secrets;
# docs/deployment.md shows how to make them. The other settings are in compose.toml.
name: seawall

x-seawall: &seawall
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    SEAWALL__MYSQL__URL: mysql://seawall:${MYSQL_PASSWORD:?}@mysql:3306/seawall
    SEAWALL__REDIS__URLS: redis://:${REDIS_PASSWORD:?}@redis:6379
    SEAWALL__AUTH__JWT_SECRETS: ${JWT_SECRETS:?}
    SEAWALL__AUTH__VISITOR_SECRETS: ${VISITOR_SECRETS:?}
    SEAWALL__AUTH__SERVICE_TOKENS: ${SERVICE_TOKENS:?}
    SEAWALL__AUTH__ADMIN_TOKENS: ${ADMIN_TOKENS:?}
  volumes:
    - ./compose.toml:/etc/seawall/seawall.toml:ro
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  origin:
    <<: *seawall
    restart: unless-stopped
    # It takes up to 10 s to answer what it has accepted.
    stop_grace_period: 20s
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:8081:8081
    depends_on:
      migrate:
        condition: service_completed_successfully
      redis:
        condition: service_started

  migrate:
    <<: *seawall
    command: [migrate]
    depends_on:
      mysql:
        condition: service_healthy

  redis:
    image: redis:8
    restart: unless-stopped
    command:
      - redis-server
      - /etc/redis/seawall.conf
      - --bind
      - 0.0.0.0
      - --requirepass
      - ${REDIS_PASSWORD:?}
      - --maxmemory
      - ${REDIS_MAXMEMORY:-256mb}
      - --io-threads
      - "1"
    volumes:
      - ./redis.conf:/etc/redis/seawall.conf:ro
      - redis:/data

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: seawall
      MYSQL_USER: seawall
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?}
    healthcheck:
      # Over TCP, which the image turns on only after it has made the database and the user.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 5s
      start_period: 2m
    volumes:
      - mysql:/var/lib/mysql

volumes:
  redis:
  mysql:
