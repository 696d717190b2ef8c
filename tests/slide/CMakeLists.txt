milgrad_test(slide milgrad_slide PkgConfig::SlideLibraries)
