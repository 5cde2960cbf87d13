# Most of the compile goes on parsing the same headers again, so files are compiled in batches.
# The batches do not depend on the number of jobs, and neither does the result.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

function(compile_tensorflow_files_alone)
    # TensorFlow's logging macros clash with Horovod's.
    set(folder "${CMAKE_SOURCE_DIR}/horovod/tensorflow")
    set_source_files_properties("${folder}/mpi_ops.cc" "${folder}/xla_mpi_ops.cc"
        DIRECTORY "${folder}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
cmake_language(DEFER CALL compile_tensorflow_files_alone)
