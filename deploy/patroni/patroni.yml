# /etc/patroni/config.yml on the first of three database hosts, readable by the
# user postgres alone. On the other two, change `name`, and this host's address
# under `restapi` and `postgresql`. Replace every password.
scope: deltaq
name: db1

etcd3:
  hosts: [10.0.0.1:2379, 10.0.0.2:2379, 10.0.0.3:2379]

restapi:
  listen: 10.0.0.1:8008
  connect_address: 10.0.0.1:8008
  authentication: {username: patroni, password: change-me}

# Read once, when the cluster is created. Later, use `patronictl edit-config`.
bootstrap:
  dcs:
    # A commit returns once a standby has it on disk, and only that standby can
    # be promoted. Strict: with no standby left, commits wait for one.
    synchronous_mode: true
    synchronous_mode_strict: true
    # A dead primary is replaced after about `ttl` seconds.
    ttl: 20
    loop_wait: 2
    retry_timeout: 8
    postgresql:
      use_pg_rewind: true
      parameters:
        max_connections: 200
        # A queue's rows die young, so vacuum early and quickly.
        autovacuum_naptime: 10s
        autovacuum_vacuum_scale_factor: 0.02
        autovacuum_vacuum_cost_limit: 2000
        max_wal_size: 8GB
        # A standby that stays away must not fill the primary's disk.
        max_slot_wal_keep_size: 32GB
        wal_compression: lz4
      pg_hba:
        - local all postgres peer
        - host replication replicator 10.0.0.0/24 scram-sha-256
        - host all postgres 10.0.0.0/24 scram-sha-256
        - host deltaq deltaq 10.0.0.0/24 scram-sha-256
  initdb:
    - encoding: UTF8
    - locale: C.UTF-8
    - data-checksums

postgresql:
  listen: 10.0.0.1:5432
  connect_address: 10.0.0.1:5432
  # On Debian 13, write 17 for 15.
  bin_dir: /usr/lib/postgresql/15/bin
  data_dir: /var/lib/postgresql/15/deltaq
  pgpass: /var/lib/postgresql/deltaq.pgpass
  authentication:
    superuser: {username: postgres, password: change-me}
    replication: {username: replicator, password: change-me}
  parameters:
    unix_socket_directories: /var/run/postgresql

# Resets the host if Patroni hangs while PostgreSQL is the primary. It is used
# where the user postgres may write to /dev/watchdog.
watchdog:
  mode: automatic
