deltaq_library(deltaq_sdk PCH grpc USES deltaq_model deltaq_services Threads::Threads)
target_include_directories(deltaq_sdk PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
add_library(deltaq::sdk ALIAS deltaq_sdk)
target_compile_features(deltaq_sdk INTERFACE cxx_std_20)
