# Three nodes, each a broker and a controller: docker compose -f packaging/compose.yaml up --build
# Clients on this machine connect to localhost:19092, 29092 or 39092.
x-node: &node
  image: klamm
  build: {context: .., dockerfile: packaging/Dockerfile}
  restart: on-failure
  stop_grace_period: 5m

x-settings: &settings
  CLUSTER_ID: S2xhbW0gaW4gY29tcG9zZQ
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@node1:9093,2@node2:9093,3@node3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,HOST://:9094
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_LOG_DIRS: /var/lib/kafka/data
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2

services:
  node1:
    <<: *node
    ports: ["127.0.0.1:19092:9094"]
    volumes: ["data1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INSIDE://node1:9092,HOST://localhost:19092
  node2:
    <<: *node
    ports: ["127.0.0.1:29092:9094"]
    volumes: ["data2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INSIDE://node2:9092,HOST://localhost:29092
  node3:
    <<: *node
    ports: ["127.0.0.1:39092:9094"]
    volumes: ["data3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INSIDE://node3:9092,HOST://localhost:39092

volumes: {data1: {}, data2: {}, data3: {}}
