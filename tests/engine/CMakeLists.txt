milgrad_test(engine milgrad_engine)
