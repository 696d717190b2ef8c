milgrad_test(report milgrad_report)
