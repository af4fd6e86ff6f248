add_subdirectory(access)
add_subdirectory(monitor)
add_subdirectory(cluster)
