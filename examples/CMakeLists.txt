# Outside this tree, each builds with: cc collector.c -llongeron
foreach(example collector reader late_joiner)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE longeron_shared)
endforeach()

add_executable(spread spread.c)
target_link_libraries(spread PRIVATE longeron_reader_shared)
