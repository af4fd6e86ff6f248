# Writes each file of FOLDER to OUTPUT as the initializer of a MonitorFile.

set(type.css "text/css")
set(type.html "text/html")
set(type.js "text/javascript")
set(type.svg "image/svg+xml")

file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
file(WRITE ${OUTPUT} "")
foreach(name ${names})
  cmake_path(GET name EXTENSION LAST_ONLY extension)
  if(DEFINED type${extension})
    file(READ ${FOLDER}/${name} content)
    file(APPEND ${OUTPUT}
      "{\"/${name}\", \"${type${extension}}; charset=utf-8\", R\"web_file(${content})web_file\"sv},\n")
  endif()
endforeach()
