name: @LIBRARY@
build:
  cmake: .
