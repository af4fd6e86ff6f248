if(DELTAQ_PROGRAMS)
  add_subdirectory(files)
  add_subdirectory(sql)
endif()
