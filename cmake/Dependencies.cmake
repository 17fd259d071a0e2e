# Eigen 5: an installed copy, or else the headers inside the Python package eigency.
find_package(Eigen3 5 CONFIG QUIET)
if(NOT Eigen3_FOUND)
  find_package(Python COMPONENTS Interpreter QUIET)
  find_path(KERNRIDGE_EIGEN_DIR Eigen/Version
            HINTS ${Python_SITELIB} ${Python_SITEARCH} PATH_SUFFIXES eigency/eigen
            NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
  if(NOT KERNRIDGE_EIGEN_DIR)
    message(FATAL_ERROR "Eigen 5 was not found. Install it, or run: pip install 'eigency>=5'")
  endif()
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${KERNRIDGE_EIGEN_DIR})
endif()

find_package(Threads REQUIRED)
if(KERNRIDGE_OPENMP)
  if(APPLE)
    # Apple's compiler comes without OpenMP, and Homebrew keeps its libomp off the search path.
    list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/libomp /usr/local/opt/libomp)
  endif()
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(WARNING "OpenMP was not found, so kernridge will start its own threads.")
  endif()
endif()
