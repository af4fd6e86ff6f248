if(DELTAQ_PROGRAMS)
  add_subdirectory(sql)
endif()
