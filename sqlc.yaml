version: "2"
sql:
  - engine: postgresql
    schema:
      - stores/postgres/internal/schema/outbox
      - stores/postgres/internal/schema/inbox
    queries: queries
    gen:
      go:
        package: query
        out: stores/postgres/internal/query
        sql_package: pgx/v5
        omit_unused_structs: true
        query_parameter_limit: 3
        overrides:
          - db_type: timestamptz
            go_type: time.Time
          - db_type: pg_catalog.timestamptz
            go_type: time.Time
