name: napari-iastaple
display_name: iaSTAPLE
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: napari-iastaple.guide
      title: iaSTAPLE
      python_name: napari_iastaple.widgets.dock:GuideDock
    - id: napari-iastaple.read
      title: Open annotations or a project
      python_name: napari_iastaple.plugin.reader:get_reader
    - id: napari-iastaple.epithelium
      title: Synthetic epithelium with a simulated crowd
      python_name: napari_iastaple.plugin.samples:epithelium
    - id: napari-iastaple.write_label_tiff
      title: Cell labels with pixel size
      python_name: napari_iastaple.plugin.writers:save_label_tiff
    - id: napari-iastaple.write_tissue_analyzer
      title: Tissue Analyzer mask
      python_name: napari_iastaple.plugin.writers:save_tissue_analyzer
    - id: napari-iastaple.write_roi_set
      title: ImageJ RoiSet
      python_name: napari_iastaple.plugin.writers:save_roi_set
    - id: napari-iastaple.write_geojson
      title: GeoJSON for QuPath
      python_name: napari_iastaple.plugin.writers:save_geojson
    - id: napari-iastaple.write_cell_table
      title: Table of cells
      python_name: napari_iastaple.plugin.writers:save_cell_table
  widgets:
    - command: napari-iastaple.guide
      display_name: iaSTAPLE
      tabify: true
  readers:
    - command: napari-iastaple.read
      # napari offers a reader by the name alone, so folders and other tables go on the dock.
      accepts_directories: false
      filename_patterns:
        ["*.iastaple", "*.json", "*.geojson", "*.geojson.gz", "*.xml", "*.roi", "*.zip",
         "*_outlines.txt", "*crowd*.csv", "*crowd*.tsv", "*tiles.csv", "*classifications*.csv",
         "*batch_results*.csv", "project-*-at-*.csv"]
  sample_data:
    - command: napari-iastaple.epithelium
      key: epithelium
      display_name: Synthetic epithelium with a simulated crowd
  writers:
    - command: napari-iastaple.write_label_tiff
      display_name: Cell labels with pixel size
      layer_types: [labels]
      filename_extensions: [.tif, .tiff]
    - command: napari-iastaple.write_tissue_analyzer
      display_name: Tissue Analyzer mask
      layer_types: [labels]
      filename_extensions: [.tif]
    - command: napari-iastaple.write_roi_set
      display_name: ImageJ RoiSet
      layer_types: [labels]
      filename_extensions: [.zip]
    - command: napari-iastaple.write_geojson
      display_name: GeoJSON for QuPath
      layer_types: [labels]
      filename_extensions: [.geojson]
    - command: napari-iastaple.write_cell_table
      display_name: Table of cells
      layer_types: [labels]
      filename_extensions: [.csv]
