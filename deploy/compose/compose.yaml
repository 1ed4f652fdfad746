# tflogs, OpenSearch and Dashboards on one host. See docs/deployment.md.
#
# OpenSearch's demo security setup has published passwords and keys, so it is not used. OpenSearch and Dashboards are on
# an internal network with no port, and people reach Dashboards through `gate`, which asks for the password.
name: tflogs

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-tflogs: &tflogs
  <<: *confined
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]

services:
  tflogs:
    <<: *tflogs
    environment:
      TFLOGS_TOKEN: ${TFLOGS_TOKEN:?choose the token that runners send with}
      TFLOGS_CHECK_TOKEN: ${TFLOGS_CHECK_TOKEN:-}
      TFLOGS_READ_TOKEN: ${TFLOGS_READ_TOKEN:-}
      TFLOGS_OPENSEARCH: http://opensearch:9200
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8642:8642"]
    networks: [default, search]
    volumes: ["store:/var/lib/tflogs"]
    # It commits what it has acknowledged within 30 s. It does not wait for OpenSearch, which catches up.
    stop_grace_period: 45s

  opensearch:
    <<: *confined
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms${OPENSEARCH_HEAP:-1g} -Xmx${OPENSEARCH_HEAP:-1g}
    ulimits:
      nofile: 65536
    networks: [search]
    volumes: ["indices:/usr/share/opensearch/data"]
    healthcheck:
      test: [CMD, curl, -fs, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]
      interval: 10s
      start_period: 5m

  dashboards:
    <<: *confined
    image: opensearchproject/opensearch-dashboards:3.5.0
    environment:
      OPENSEARCH_HOSTS: '["http://opensearch:9200"]'
      DISABLE_SECURITY_DASHBOARDS_PLUGIN: "true"
      SERVER_HOST: 0.0.0.0
    networks: [search]
    depends_on:
      opensearch: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, -fs, -o, /dev/null, "http://127.0.0.1:5601/api/status"]
      interval: 10s
      start_period: 5m

  import-dashboards:
    <<: *tflogs
    command: [dashboards, push, --url, "http://dashboards:5601"]
    restart: on-failure:5
    networks: [search]
    depends_on:
      dashboards: {condition: service_healthy}
    healthcheck: {disable: true}

  gate:
    <<: *confined
    image: caddy:2.11-alpine
    user: "10001:10001"
    cap_add: [NET_BIND_SERVICE]  # the image's binary carries it, and does not start without it
    read_only: true
    tmpfs: [/tmp]
    environment:
      PASSWORD: ${DASHBOARDS_PASSWORD:?choose the password for Dashboards}
      XDG_CONFIG_HOME: /tmp
      XDG_DATA_HOME: /tmp
    command:
      - sh
      - -ec
      - |
        PASSWORD_HASH=$$(printf '%s\n' "$$PASSWORD" | caddy hash-password)
        export PASSWORD_HASH
        exec caddy run --config /etc/caddy/Caddyfile
    ports: ["${BIND_ADDRESS:-127.0.0.1}:5601:8080"]
    networks: [default, search]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"]
    depends_on:
      import-dashboards: {condition: service_completed_successfully}

networks:
  search:
    internal: true

volumes:
  store:
  indices:
