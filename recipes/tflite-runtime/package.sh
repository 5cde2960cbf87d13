# Lays the wheel out as upstream's build_pip_package_with_bazel.sh does, then lets its setup script describe it.
lite=tensorflow/lite
wheel=/work/wheel
rm -rf $wheel
mkdir -p $wheel/tflite_runtime
cp -L --no-preserve=mode -t $wheel/tflite_runtime \
  $lite/python/interpreter.py $lite/python/metrics/metrics_{interface,portable}.py \
  bazel-bin/$lite/python/interpreter_wrapper/_pywrap_tensorflow_interpreter_wrapper.so
printf "__version__ = '%s'\n__git_version__ = 'v%s'\n" "$VERSION" "${VERSION%+*}" >$wheel/tflite_runtime/__init__.py
