jansson = dependency('jansson')
zlib = dependency('zlib')
nn_public = include_directories('include')
nn_private = include_directories('src')

nn_library = both_libraries('dualtape-nn',
  'src/layers/conditioner.c', 'src/layers/convolution.c', 'src/layers/dit.c', 'src/layers/initialise.c',
  'src/layers/linear.c', 'src/layers/norms.c', 'src/layers/ode.c', 'src/layers/parameters.c',
  'src/layers/transformer.c', 'src/layers/unet.c', 'src/layers/vae.c',
  'src/train/checkpoint.c', 'src/train/loop.c', 'src/train/muon.c', 'src/train/optimiser.c', 'src/train/options.c',
  'src/train/progress.c', 'src/train/settings.c', 'src/train/step.c', 'src/train/trainer.c',
  'src/io/archive.c', 'src/io/cell.c', 'src/io/files.c', 'src/io/import.c', 'src/io/json.c', 'src/io/paths.c',
  'src/io/safetensors.c', 'src/io/stored_tensor.c', 'src/io/table.c', 'src/io/text.c',
  include_directories: [nn_public, nn_private], dependencies: [ad_dep, jansson, zlib], kwargs: module_options)
nn_dep = declare_dependency(link_with: nn_library, include_directories: nn_public, dependencies: ad_dep)

# The readers are a library of their own, so that code that only trains or samples need not link theirs.
io_libraries = [cc.find_library('csv', has_headers: 'csv.h'), dependency('libpng', include_type: 'system'), zlib,
  dependency('libturbojpeg'), dependency('libexif'), dependency('libpcre2-8'), jansson]
io_library = both_libraries('dualtape-io',
  'src/io/array.c', 'src/io/contents.c', 'src/io/grid.c', 'src/io/header.c', 'src/io/images.c', 'src/io/numbers.c',
  'src/io/picture.c', 'src/io/picture_folder.c', 'src/io/png_file.c', 'src/io/png_folder.c', 'src/io/records.c', 'src/io/table_file.c',
  'src/io/text_table.c', 'src/io/tokeniser.c', 'src/io/totals.c', 'src/io/units.c',
  include_directories: nn_private, dependencies: [nn_dep, io_libraries], kwargs: module_options)
io_dep = declare_dependency(link_with: io_library, dependencies: nn_dep)

install_subdir('include/dualtape', install_dir: get_option('includedir'))
pkgconfig.generate(nn_library, requires: ad_library, description: 'Layers, optimisers, a trainer and weight files')
pkgconfig.generate(io_library, requires: nn_library, description: 'Readers and writers of tables, arrays and images')
meson.override_dependency('dualtape-nn', nn_dep)
meson.override_dependency('dualtape-io', io_dep)
