deltaq_test(deltaq_sdk_test USES deltaq_load)
target_compile_definitions(deltaq_sdk_test PRIVATE DELTAQD="$<TARGET_FILE:deltaqd>")
add_dependencies(deltaq_sdk_test deltaqd)
