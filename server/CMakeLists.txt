add_subdirectory(access)
