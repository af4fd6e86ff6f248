add_subdirectory(access)
add_subdirectory(monitor)
