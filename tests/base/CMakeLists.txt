deltaq_test(deltaq_base_test USES deltaq_base)
