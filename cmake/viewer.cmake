# The viewer's server, and its page as data. The command and libsonopipe both have it.
find_library(SONO_CIVETWEB civetweb REQUIRED)
sono_sources(viewer_sources tools/viewer)

file(GLOB page_files CONFIGURE_DEPENDS tools/viewer/page/*)
set(asset_data)
set(asset_rows)
foreach(path ${page_files})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER "view_asset_${name}" id)
  string(APPEND asset_data "SONO_EMBED(char, ${id}, \"${path}\");\n")
  string(APPEND asset_rows "    {\"/${name}\", ${id}, ${id}_end},\n")
  # ccache sees only the source, so that has to change with each file.
  file(SHA1 ${path} hash)
  string(APPEND asset_data "const char ${id}_sha1[] = \"${hash}\";\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
file(CONFIGURE OUTPUT view_assets.c @ONLY CONTENT [[
#include "tools/viewer/assets.h"
#include "base/os/embed.h"
@asset_data@
const view_asset view_assets[] = {
@asset_rows@    {0},
};
]])

list(FILTER viewer_sources EXCLUDE REGEX "/embedded\\.c$")
add_library(sono_viewer STATIC ${viewer_sources} ${CMAKE_CURRENT_BINARY_DIR}/view_assets.c)
target_link_libraries(sono_viewer PUBLIC sono_io ${SONO_CIVETWEB})
target_link_libraries(sonopipe sono_viewer)
target_sources(libsonopipe PRIVATE tools/viewer/embedded.c)
target_link_libraries(libsonopipe PRIVATE sono_viewer)
