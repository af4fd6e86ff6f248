set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

deltaq_program(example_producer SOURCES producer.cc USES deltaq_sdk)
deltaq_program(example_consumer SOURCES consumer.cc USES deltaq_sdk)
deltaq_program(example_own_target SOURCES own_target.cc USES deltaq_load)
