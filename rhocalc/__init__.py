"""rhocalc"""
