option(DELTAQ_FUZZ "Build the parsers for libFuzzer" OFF)

# Other presets only lint it: its main() is libFuzzer's.
deltaq_program(deltaq_fuzz USES deltaq_files deltaq_odata PkgConfig::ARCHIVE)
# The gateway's parsers come without the server around them.
foreach(parser url odata/conditions odata/edm odata/filter odata/links)
  target_sources(deltaq_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/server/http/${parser}.cc)
endforeach()
set_target_properties(deltaq_fuzz PROPERTIES EXCLUDE_FROM_ALL ON)

if(DELTAQ_FUZZ)
  # The generated messages stay plain, which halves the build.
  foreach(target deltaq_base deltaq_model deltaq_text deltaq_arrow deltaq_files deltaq_odata deltaq_fuzz)
    target_compile_options(${target} PRIVATE -O1 -gline-tables-only
      -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -fno-sanitize=vptr)
  endforeach()
  target_link_options(deltaq_fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
endif()
