from tfwheels.tasks.program import main

main()
