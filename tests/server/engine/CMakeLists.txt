file(GLOB sources CONFIGURE_DEPENDS *.cc ../../simulation/*.cc ../../storage/simulated_*.cc)
deltaq_test(deltaq_engine_test SOURCES ${sources} USES deltaq_engine deltaq_rocksdb deltaq_storage)
