"""DCRec's encoder and DESMIL's interests, trained side by side and served as one retriever."""
