add_executable(parity_driver driver.cpp)
milgrad_warnings(parity_driver)
target_link_libraries(parity_driver PRIVATE milgrad_models milgrad_slide milgrad_report)

foreach(part features clam resnet18 vgg19 cox losses lifelines study metrics vit auc)
  add_test(NAME parity_${part} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${PROJECT_SOURCE_DIR}/bench/peers/python.sh tests/parity/parity.py ${part} --bin $<TARGET_FILE_DIR:parity_driver>)
  # The lock keeps two tests from making the one virtual environment at once.
  set_tests_properties(parity_${part} PROPERTIES LABELS slow SKIP_RETURN_CODE 77 RESOURCE_LOCK python TIMEOUT 3600)
endforeach()
