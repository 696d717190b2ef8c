milgrad_test(slide milgrad_slide)
