# Only ./dev bench builds it, and installs the peers' client libraries first.
deltaq_program(deltaq_bench USES deltaq_sdk hiredis nats pq)
set_target_properties(deltaq_bench PROPERTIES EXCLUDE_FROM_ALL ON)
