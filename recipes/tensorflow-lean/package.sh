# Upstream's script and setup.py lay the wheel out. It lacks only the headers of the libraries that came from /opt/libs.
rm -rf /work/source /work/upstream /work/wheel
bazel-bin/tensorflow/tools/pip_package/build_pip_package --src /work/source
cp -r /opt/libs/include/{absl,google} /work/source/tensorflow/include
(cd /work/source && PYTHONPATH=/state/inputs/site python3 -W ignore setup.py -q bdist_wheel --compression=stored -d /work/upstream)
python3 -m zipfile -e /work/upstream/*.whl /work/wheel
source offline/finish.sh /work/wheel
