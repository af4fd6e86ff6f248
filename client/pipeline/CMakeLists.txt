deltaq_proto_library(deltaq_memos ${PROJECT_SOURCE_DIR} FILES client/pipeline/memo.proto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
deltaq_library(deltaq_pipeline SOURCES ${sources}
  USES deltaq_memos deltaq_definitions deltaq_tables deltaq_verify)
