find_package(OpenSSL REQUIRED GLOBAL)

deltaq_library(deltaq_access USES deltaq_model OpenSSL::Crypto)
