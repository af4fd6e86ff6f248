find_package(rapidcheck REQUIRED)

deltaq_test(deltaq_model_test USES deltaq_arrow deltaq_model deltaq_text rapidcheck)
